"""Files through a pipeline: which goes where (`plan`), and who does it (`local`, `cluster`)."""

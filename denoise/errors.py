"""What the package raises and warns, each with a message fit to show a user as it is."""


class DenoiseError(Exception):
    """Base of every error that names its own cause."""


class InputError(DenoiseError, ValueError):
    """An argument, an array or a file's content cannot be used."""


class DeviceError(DenoiseError, RuntimeError):
    """The chosen device cannot do the work."""


class DenoiseWarning(UserWarning):
    """The work was done, but with something that the user should know."""

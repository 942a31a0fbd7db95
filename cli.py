"""The `denoise` command, from a checkout that is not installed."""

from denoise.cli import main

if __name__ == "__main__":
    main()

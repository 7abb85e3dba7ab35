"""The same as `tadkit eval`."""

from _launch import launch

if __name__ == "__main__":
    launch("eval")

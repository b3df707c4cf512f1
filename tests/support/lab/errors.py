class LabError(Exception):
    """The lab failed, or something in a guest did not happen in time."""


class LabUnavailable(LabError):
    """This host lacks something that the lab needs."""

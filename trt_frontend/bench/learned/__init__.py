"""The sections of XFeat and of its matcher."""

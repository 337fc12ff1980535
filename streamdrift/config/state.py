"""Where the counts are kept."""

from streamdrift.config.fields import File

State = File

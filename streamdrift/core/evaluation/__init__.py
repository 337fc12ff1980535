"""The one path from counts to a report, which all four modes take."""

"""From labels and kept predictions to a measured cohort."""

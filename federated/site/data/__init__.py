"""From a site's own files to its cohort."""

from federated.site.data.loading import load_cohort, screening_sums, site_names

__all__ = ["load_cohort", "screening_sums", "site_names"]

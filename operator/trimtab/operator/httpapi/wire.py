"""What the API's server and its clients agree on."""

PREFIX = "/v1"
TOKEN_HEADER = "X-Trimtab-Token"  # the API server's proxy keeps `Authorization` to itself
FORWARDED_HEADER = "X-Trimtab-Forwarded"  # by a replica that does not lead
PROGRESS_AUDIENCE = "trimtab.dev/progress"  # so that a pod's token for us is of no use at the API server
MAX_BODY_BYTES = 2**20

# The chart sets these annotations on the SchedulingPolicy.
SERVICE = "trimtab.dev/api-service"  # namespace/name
URL = "trimtab.dev/api-url"
AUTHORITY = "trimtab.dev/api-authority"  # PEM, in base64

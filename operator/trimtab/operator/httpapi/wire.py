"""What the API's server and its clients agree on."""

PREFIX = "/v1"
TOKEN_HEADER = "X-Trimtab-Token"  # the API server's proxy keeps `Authorization` to itself
MAX_BODY_BYTES = 2**20

# The chart sets these annotations on the SchedulingPolicy.
SERVICE = "trimtab.dev/api-service"  # namespace/name
URL = "trimtab.dev/api-url"
AUTHORITY = "trimtab.dev/api-authority"  # PEM, in base64

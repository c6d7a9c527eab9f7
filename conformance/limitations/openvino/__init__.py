"""Why samples fail on OpenVINO."""

from atenforge.conformance.limitations.conditioning import CANCELLING_RECURRENCE, ILL_CONDITIONED, ROUNDED_PHASE
from atenforge.conformance.limitations.openvino import errors, precision, values

LIMITATIONS = [
    *errors.LIMITATIONS,
    *values.LIMITATIONS,
    ILL_CONDITIONED,
    CANCELLING_RECURRENCE,
    ROUNDED_PHASE,
    *precision.LIMITATIONS,
]

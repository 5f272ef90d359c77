"""Every stated limit, set above real use. docs/limits.md says what happens past each."""

EVENT_BYTES = 256 * 1024
SERIES_POINTS = 1024
FEATURES = 256
CLUSTERS = 64
ARMS = 32
GROUPS = 256
CELLS = 512  # groups × arms, which sets the size of every tally and plan
EXPERIMENTS = 200
NAME_LENGTH = 100  # experiments, arms and groups, all of which become metric labels
VISITOR_ID_LENGTH = 512
REQUESTS_IN_FLIGHT = 1000  # on one worker
MODEL_BYTES = 16 * 1024 * 1024
LINEAR_TERMS = 40_000  # LinUCB's arms × (context width)², which every tally and plan then carries
GUARDRAILS = 4  # in one experiment; each keeps its own open windows
HISTORY_EVENTS = 10_000  # of one visitor in one lookback; bounds the work that a crawler's visit can cause

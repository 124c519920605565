"""The multitask architectures. NPS is several one-task shared trunks, trained apart."""

# Networks that format 1's release pickled look for their classes here.
from ._cross_stitch import CrossStitch as CrossStitch
from ._joint_head import JointHead as JointHead
from ._shared_trunk import SharedTrunk as SharedTrunk

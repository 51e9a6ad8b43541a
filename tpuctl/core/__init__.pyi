# The public names. `__init__.py` reads this file when it is imported, and docs/reference/ describes each name.
from .base.errors import (
    AccessError as AccessError,
    ApiError as ApiError,
    GoneError as GoneError,
    InputError as InputError,
    LedgerError as LedgerError,
    NotFoundError as NotFoundError,
    NotReadyError as NotReadyError,
    PlacementError as PlacementError,
    TpuctlError as TpuctlError,
    WorkerError as WorkerError,
)
from .base.messages import listening as listening, warnings_to as warnings_to
from .cluster.launch import launch_environment as launch_environment, tf_config as tf_config
from .cluster.listing import ListedQueuedResource as ListedQueuedResource, ListedTpu as ListedTpu, Listing as Listing
from .cluster.model import Cluster as Cluster, Membership as Membership, Tpu as Tpu, Worker as Worker
from .cluster.query import TpuQuery as TpuQuery
from .hardware.catalog import Accelerator as Accelerator
from .hardware.generations import Generation as Generation
from .hardware.slices import Device as Device, Slice as Slice
from .hardware.topology import Topology as Topology
from .host.openers import Opener as Opener
from .jobs.model import Job as Job, JobResult as JobResult, RankResult as RankResult
from .jobs.request import JobRequest as JobRequest
from .jobs.runner import CopyResult as CopyResult, SyncPlan as SyncPlan
from .placement.cost.axes import AxisCost as AxisCost
from .placement.cost.figures import Figures as Figures
from .placement.formats.exports import (
    replicate_attributes as replicate_attributes,
    topology_proto as topology_proto,
    xla_proto as xla_proto,
    xla_text as xla_text,
)
from .placement.formats.input_feeds import FedReplica as FedReplica, HostFeed as HostFeed, input_feeds as input_feeds
from .placement.formats.parsed import Violation as Violation
from .placement.hosts import HostFit as HostFit
from .placement.mesh import Mesh as Mesh
from .placement.model import Assignment as Assignment, Placed as Placed
from .placement.program.model import Collective as Collective, Program as Program
from .placement.program.timing import CollectiveTime as CollectiveTime, StepTime as StepTime
from .placement.request import PlacementRequest as PlacementRequest
from .placement.verify.rules import CostCheck as CostCheck, Report as Report
from .placement.verify.signature import Signature as Signature, Tensor as Tensor
from .planning.constants import MeasuredError as MeasuredError
from .planning.models.model import (
    GroupedAttention as GroupedAttention,
    LatentAttention as LatentAttention,
    Layer as Layer,
    LinearAttention as LinearAttention,
    Model as Model,
)
from .planning.plans import Plan as Plan, Planning as Planning
from .planning.request import PlanRequest as PlanRequest
from .provision.provider import Resource as Resource, Write as Write
from .selector import DEFERRED_ORDINAL as DEFERRED_ORDINAL
from .selector.facade import Cores as Cores, OrdinalSelector as OrdinalSelector, Selection as Selection
from .selector.model import CoreRequest as CoreRequest, Lease as Lease
from .selector.status import ChipStatus as ChipStatus, HostStatus as HostStatus, RequestStatus as RequestStatus
from .settings import Settings as Settings
from .settings.config import Alias as Alias, Config as Config
from .settings.tpu_spec import TpuSpec as TpuSpec
from .ssh.doctor import Diagnosis as Diagnosis, Finding as Finding, WorkerReport as WorkerReport
from .ssh.facts import ChipHolder as ChipHolder, DiskUsage as DiskUsage, WorkerFacts as WorkerFacts
from .ssh.options import SshOptions as SshOptions
from .usecases.assign import assign as assign, compare as compare
from .usecases.copy import download as download, upload as upload
from .usecases.create import CreateResult as CreateResult, create as create
from .usecases.delete import DeleteResult as DeleteResult, delete as delete
from .usecases.doctor import doctor as doctor
from .usecases.jobs import cancel as cancel, list_jobs as list_jobs, logs as logs
from .usecases.list_tpus import list_tpus as list_tpus
from .usecases.plan import plan as plan
from .usecases.programs import read_program as read_program
from .usecases.resolve import resolve as resolve
from .usecases.run import RunResult as RunResult, run as run
from .usecases.slices import find_slices as find_slices
from .usecases.verify import verify as verify
from .usecases.zones import Offer as Offer, list_zones as list_zones

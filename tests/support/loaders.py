"""What JAX's data loaders see of a mesh, worked out plainly from its array of process numbers."""

import itertools
import math

import numpy


def processes_of(mesh):
    return numpy.array([device.process_index for device in mesh.flat]).reshape(mesh.shape)


def rows_by_process(processes):
    """For a batch over each set of axes, the shards that each process holds."""
    axes = [axis for axis, size in enumerate(processes.shape) if size > 1]
    held = {}
    for batch_axes in (each for count in range(len(axes)) for each in itertools.combinations(axes, count + 1)):
        for index, process in numpy.ndenumerate(processes):
            held.setdefault((batch_axes, process), set()).add(tuple(index[axis] for axis in batch_axes))
    return held


def scattered(processes):
    """Those whose devices fill no box."""
    return [
        process
        for process in set(processes.flat)
        if math.prod(numpy.ptp(at) + 1 for at in numpy.nonzero(processes == process)) != (processes == process).sum()
    ]

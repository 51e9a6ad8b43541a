"""A throwaway folder in which the real tpuctl has a fake Google Cloud, with real sshd workers, all on loopback.

It needs only tpuctl's own dependencies. It keeps tpuctl away from Google, but is no wall around a job: the workers are
this machine, with its files and the user's rights.
"""

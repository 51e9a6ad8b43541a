"""The ledger, and the lock protocol by which unrelated processes share a host without a daemon.

Two questions need an answer that all processes agree on, and each has its own kind of lock.

**Who has which cores?** One SQLite file has a row for each live request. Every decision is made inside one write
transaction, so SQLite's own lock puts decisions in a row, and a process that is killed in one has decided nothing.
Ctrl-Z is put off meanwhile, because a stopped process would keep that lock.

**Who is still alive?** A process that is killed cannot remove its row, so each transaction begins by clearing the rows
of the dead (`liveness.py`). A pid is poor evidence, since another container cannot see it. So a request also holds
flock(2) on an empty file beside the ledger, which the kernel drops when its last holder dies:

    ID.wait  is held by a waiter, for as long as it is in the queue.
    ID.job   is held by a job, and inherited by its children, so a child that outlives the job keeps the lease.
    ID.keep  is held by a detached *watcher* process until the job ends, in case the job closes its descriptors.
    ID.hold  is held by a program that owns its lease, and speaks for it where its pid cannot be seen.

Three rules make that safe:

1. A lock is taken before its row is committed, so nobody sees a row whose lock is not held yet.
2. A holder is dead only on evidence. A pid that cannot be seen from here is none.
3. Request ids are never reused in a folder, so a lock file that is left behind is never taken for a newcomer's.

A worked example. Jobs A, B and C each want a whole host.

    A  In one transaction: nothing is held, so it locks 1.job and 1.keep, and commits row 1 with the cores. It forks the
       watcher, and becomes its command.
    B  Sees row 1 and finds 1.job locked. It locks 2.wait, and commits row 2 with no cores. As the head of the queue, it
       now polls the ledger's header and A's locks.
    C  Sees rows 1 and 2. It locks 3.wait, commits row 3, and sleeps on 2.bell, a pipe that B has open.
    A  Is killed. The kernel drops 1.job, and the watcher ends. Nothing is written.
    B  Finds A dead. In one transaction it clears row 1, locks 2.job and 2.keep, and gives row 2 the cores. It then lets
       go of 2.wait and 2.bell.
    C  Wakes, sees row 2 holding, and is now the head of the queue.

Any other lease holds no lock. It lasts until it is released, or its owner or its time ends, or the host reboots.

    store          opens transactions
    transaction    the ledger's content at one moment, and its repair
    rows           a request as it is stored, and the checksum
    database       the SQLite file, its format and its backup
    folder         the state folder
    request_files  the lock files, and the others that are named for a request
    locks          the locks that this process holds, and forks
    own_leases     the leases that this process remembers taking
    liveness       whether a request is still alive

`leasing.py`, `waiting.py` and `watcher.py`, one folder up, take a lease, wait for one, and follow a job.
"""

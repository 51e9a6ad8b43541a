"""The record of leases that the processes of a host share."""

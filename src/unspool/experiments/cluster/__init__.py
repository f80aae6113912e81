"""Jobs on a Dask cluster, whose workers share no files with the client.

`client` sends each job to `worker`, which runs it in a process of its own, `job`, inside a `mirror` of the client's
folders. Only `client`, `worker` and `ledger` import Dask.
"""

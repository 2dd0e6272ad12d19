"""`python -m gateway.sandboxes.pids PID`: `outer_pids` as JSON, without slow imports."""

import json
import sys

from gateway.hosts.sandboxed import outer_pids

if __name__ == "__main__":
    print(json.dumps(outer_pids(int(sys.argv[1]))))

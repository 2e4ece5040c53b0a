import sys

from trt_frontend.cli.main import main

sys.exit(main())

#!/usr/bin/env python
from xolo.cli import main

if __name__ == "__main__":
    main()

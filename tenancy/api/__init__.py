"""What every view under /api/v1/ shares. Only the web server imports it, and with it DRF."""

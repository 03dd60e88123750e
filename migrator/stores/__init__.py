"""What differs between database products. Every engine has the same file names."""

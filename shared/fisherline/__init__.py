"""What the services and the workers share: the domain, the ledger, blobs and file formats."""

NOTICE = "Research software, not a certified medical device. Not for diagnosis."

"""What people read: progress, the closing summary and the HTML report."""

"""Every file that a user gives or gets. No torch."""

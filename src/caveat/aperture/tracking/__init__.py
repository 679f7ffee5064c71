"""An xtrack line on the kernel: its elements as a table, and one interface to a ring on either tracker."""

"""Problems of many kinds, so that the search is not fitted to one."""

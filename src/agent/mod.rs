//! Starting, configuring and asking the profiler.

//! Tests of scheduling, on real threads.

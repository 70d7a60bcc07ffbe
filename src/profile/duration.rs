//! A time as people read it. The command line includes this file too, so it imports nothing.

pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0 => format!("{:.2} ms", seconds * 1e3),
        1..60 => format!("{seconds:.2} s"),
        whole => format!("{} min {} s", whole / 60, whole % 60),
    }
}

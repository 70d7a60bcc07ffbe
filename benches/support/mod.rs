//! What the benches share. With `--profile-time SECONDS`, each case writes a flamegraph instead of being timed.

use std::fs;
use std::path::Path;

use criterion::Criterion;
use criterion::profiler::Profiler;
use evenkeel::Sampler;

pub fn criterion() -> Criterion {
    Criterion::default().with_profiler(Flamegraphs(None))
}

struct Flamegraphs(Option<Sampler>);

impl Profiler for Flamegraphs {
    fn start_profiling(&mut self, _: &str, _: &Path) {
        self.0 = Some(Sampler::start().unwrap());
    }

    fn stop_profiling(&mut self, name: &str, folder: &Path) {
        let flamegraph = self.0.take().unwrap().finish().unwrap();
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("flamegraph.svg"), flamegraph.to_svg(name).unwrap()).unwrap();
    }
}

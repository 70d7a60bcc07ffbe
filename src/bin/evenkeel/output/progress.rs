//! A line on standard error that shows how far a long statement has come, and is wiped when it is dropped.

use std::io::{self, Write};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use evenkeel::Progress;

const FIRST_DRAWN_AFTER: Duration = Duration::from_millis(500);
const DRAWN_EVERY: Duration = Duration::from_millis(100);
const LONGEST_BAR: usize = 40;
/// Room for the figures, and for the `^C` that a terminal echoes: a line that wraps cannot be wiped.
const BESIDE_BAR: usize = 28;

pub struct ProgressBar {
    stop: Sender<()>,
    painter: Option<JoinHandle<()>>,
}

impl ProgressBar {
    pub fn start(progress: Progress) -> io::Result<Self> {
        let (stop, stopped) = channel();
        let painter = std::thread::Builder::new().name("progress".into()).spawn(move || {
            let (started, mut pause) = (Instant::now(), FIRST_DRAWN_AFTER);
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                draw(&line(progress.fraction(), started.elapsed()));
                pause = DRAWN_EVERY;
            }
            if pause == DRAWN_EVERY {
                draw("");
            }
        })?;
        Ok(Self { stop, painter: Some(painter) })
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        self.stop.send(()).ok();
        self.painter.take().map(JoinHandle::join);
    }
}

fn draw(line: &str) {
    io::stderr().write_all(format!("\r{line}\x1b[K").as_bytes()).ok();
}

fn line(fraction: f64, time: Duration) -> String {
    let length = super::window_width().map_or(LONGEST_BAR, |width| width.saturating_sub(BESIDE_BAR).min(LONGEST_BAR));
    let done = length.min((fraction * length as f64) as usize);
    let (bar, rest) = ("█".repeat(done), "░".repeat(length - done));
    format!("{:3}% {bar}{rest} {}", (fraction * 100.0) as u8, crate::duration::duration(time.as_secs_f64()))
}

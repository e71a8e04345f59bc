//! Where words and progress go. A reader that leaves must not stop a move, so errors are ignored.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressDrawTarget, ProgressStyle};

/// How long a pipe goes without a line while data is copied.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub enum Console {
    Stdout,
    /// For when standard output is JSON.
    Stderr,
}

impl Console {
    pub fn say(self, line: impl Display) {
        let _nobody_is_reading = match self {
            Self::Stdout => writeln!(io::stdout(), "{line}"),
            Self::Stderr => writeln!(io::stderr(), "{line}"),
        };
    }

    fn terminal(self) -> Option<ProgressDrawTarget> {
        let target = match self {
            Self::Stdout => io::stdout().is_terminal().then(ProgressDrawTarget::stdout),
            Self::Stderr => io::stderr().is_terminal().then(ProgressDrawTarget::stderr),
        };
        target.filter(|target| !target.is_hidden())
    }
}

/// A line for each move that ends. In between, a bar on a terminal and a line now and then in a pipe.
pub struct Progress {
    console: Console,
    bar: Option<ProgressBar>,
    last_line: Instant,
    moves: usize,
    ended: usize,
    bytes: u64,
    ended_bytes: u64,
}

impl Progress {
    pub fn new(console: Console, moves: usize, bytes: u64) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {wide_msg}").expect("a valid template");
        let bar = |target| ProgressBar::with_draw_target(Some(bytes), target).with_style(style);
        let bar = console.terminal().map(bar);
        Self { console, bar, last_line: Instant::now(), moves, ended: 0, bytes, ended_bytes: 0 }
    }

    pub fn say(&mut self, line: impl Display) {
        match &self.bar {
            Some(bar) => bar.suspend(|| self.console.say(line)),
            None => self.console.say(line),
        }
        self.last_line = Instant::now();
    }

    pub fn end_move(&mut self, bytes: u64, outcome: impl Display) {
        self.ended += 1;
        self.ended_bytes = self.ended_bytes.saturating_add(bytes);
        self.say(format!("[{}/{}] {outcome}", self.ended, self.moves));
    }

    /// `copied` counts the bytes of the moves that are `running`.
    pub fn update(&mut self, running: usize, copied: u64) {
        let copied = self.ended_bytes.saturating_add(copied);
        let (done, all) = (HumanBytes(copied), HumanBytes(self.bytes));
        let line =
            format!("[{}/{}] {done} of {all} copied, {running} moving", self.ended, self.moves);
        match &self.bar {
            Some(bar) => {
                bar.set_position(copied);
                bar.set_message(line);
            }
            None if self.last_line.elapsed() >= LINE_INTERVAL => self.say(line),
            None => {}
        }
    }
}

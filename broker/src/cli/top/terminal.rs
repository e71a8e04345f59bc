//! The terminal while `top` has it: keys as they are typed, on a screen of its own.

use std::io::{self, Read, Write};

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use tokio::sync::mpsc;

/// The other screen, without a cursor, and without wrapping at the edge.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

const HOME: &str = "\x1b[H";
const CLEAR_LINE: &str = "\x1b[2K";
const CLEAR_BELOW: &str = "\x1b[J";

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub columns: usize,
    pub rows: usize,
}

/// Puts everything back when it is dropped.
pub(super) struct Terminal {
    saved: Termios,
    pub keys: mpsc::Receiver<u8>,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        let saved = termios::tcgetattr(io::stdin())?;
        let mut modes = saved.clone();
        // Ctrl-C comes as a key, and Ctrl-Z cannot leave the shell on this screen.
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        modes.special_codes[SpecialCodeIndex::VMIN] = 1;
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
        let (typed, keys) = mpsc::channel(1);
        let terminal = Self { saved, keys };
        std::thread::spawn(move || {
            io::stdin()
                .lock()
                .bytes()
                .map_while(Result::ok)
                .try_for_each(|key| typed.blocking_send(key))
        });
        write(ENTER).map(|()| terminal)
    }

    pub fn size(&self) -> Size {
        let size = termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_row > 0);
        let (columns, rows) = size.map_or((80, 24), |size| (size.ws_col, size.ws_row));
        Size { columns: columns.into(), rows: rows.into() }
    }

    pub fn draw(&self, lines: &[String]) -> io::Result<()> {
        let lines: Vec<_> = lines.iter().take(self.size().rows).map(String::as_str).collect();
        let rest =
            if lines.len() < self.size().rows { format!("\r\n{CLEAR_BELOW}") } else { "".into() };
        write(&format!("{HOME}{CLEAR_LINE}{}{rest}", lines.join(&format!("\r\n{CLEAR_LINE}"))))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // Both fail only if the terminal is gone.
        _ = write(LEAVE);
        _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.saved);
    }
}

fn write(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}

//! The terminal, taken over and given back.

use std::io::{self, Stdout, Write, stdin, stdout};
use std::mem::ManuallyDrop;

use ratatui::backend::TermionBackend;
use ratatui::termion::screen::{ToAlternateScreen, ToMainScreen};
use ratatui::termion::{clear, cursor, style};
use ratatui::{Frame, Terminal};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};

/// Restores the terminal when dropped.
pub struct Screen {
    /// Its own `drop` panics on a terminal that has hung up.
    terminal: ManuallyDrop<Terminal<TermionBackend<Stdout>>>,
    before: Termios,
}

impl Screen {
    pub fn take() -> io::Result<Screen> {
        // In the background this stops until `fg`, so that the modes saved are not those of the shell's editor.
        rustix::termios::tcdrain(stdin())?;
        let (before, terminal) = (tcgetattr(stdin())?, Terminal::new(TermionBackend::new(stdout()))?);
        let mut raw = before.clone();
        raw.make_raw();
        // Ctrl-C and Ctrl-Z stay signals.
        raw.local_modes |= LocalModes::ISIG;
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        let screen = Screen { terminal: ManuallyDrop::new(terminal), before };
        write!(stdout(), "{ToAlternateScreen}{}", clear::All)?;
        Ok(screen)
    }

    /// Has all drawn anew. A window that shrank and grew again has the same size, and other contents.
    pub fn forget(&mut self) -> io::Result<()> {
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(draw).map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = write!(stdout(), "{}{ToMainScreen}{}", style::Reset, cursor::Show).and(stdout().flush());
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.before);
    }
}

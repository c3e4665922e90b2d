//! `trimtab top`: the agent's jobs, live.

mod feed;
mod screen;
mod view;
mod words;

use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;

use anyhow::Result;
use libc::{SIGURG, SIGWINCH};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use trimtab_host::job::signals::{self, SIGCHLD, SIGCONT, SIGINT, SIGTSTP, SIGTTIN, SIGTTOU, Signals};
use trimtab_runtime::agent::client;

use crate::output;
use feed::{Feed, Names};
use screen::Screen;
use view::View;

#[derive(clap::Args)]
pub struct Args {
    /// Print the agent's status once, as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if args.json {
        return output::result(&client::status()?, true);
    }
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    if is_dumb || !stdin().is_terminal() || !stdout().is_terminal() {
        let sight = Names::default().look()?;
        output::note("there is no terminal for a live view, so this is printed once");
        return output::result(&view::plain(&sight), false);
    }
    if let Some(signal) = watch()? {
        signals::suffer(signal);
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the signal to die of, with the terminal restored.
fn watch() -> Result<Option<i32>> {
    let mut caught = signals::catchable();
    // In the background, the first two stop this process before it takes the terminal.
    caught.retain(|signal| ![SIGTTIN, SIGTTOU].contains(signal));
    caught.retain(|signal| *signal == SIGINT || !signals::is_ignored(*signal));
    // Before the feed's thread, which inherits the mask.
    let signals = Signals::catch(&caught)?;
    let (feed, mut view, keyboard) = (Feed::start()?, View::default(), stdin());
    let mut screen = Screen::take()?;
    loop {
        screen.draw(|frame| view.draw(frame))?;
        let mut sources = [
            PollFd::new(&keyboard, PollFlags::IN),
            PollFd::new(&signals, PollFlags::IN),
            PollFd::new(&feed, PollFlags::IN),
        ];
        let _ = poll(&mut sources, Some(&Timespec { tv_sec: 1, tv_nsec: 0 }));
        while let Some(got) = signals.take() {
            match got.signal {
                SIGINT => return Ok(None),
                SIGCHLD | SIGURG => {}
                SIGWINCH => screen.forget()?,
                SIGTSTP | SIGCONT => {
                    drop(screen);
                    if got.signal == SIGTSTP {
                        signals::suffer(SIGTSTP);
                    }
                    screen = Screen::take()?;
                    // The shell has had what was typed before.
                    sources[0].clear_revents();
                }
                other => return Ok(Some(other)),
            }
        }
        if !sources[0].revents().is_empty() {
            let mut typed = [0; 256];
            match rustix::io::read(&keyboard, &mut typed) {
                Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(count @ 1..) if view.press(&typed[..count]) => {}
                _ => return Ok(None),
            }
        }
        feed.latest().into_iter().for_each(|news| view.hear(news));
    }
}

//! The metrics' port, served from the agent's own loop. Nothing that happens here may hold up or stop tuning.

mod families;
mod http;
mod page;

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::exchange::Exchange;
use super::log;
use super::policy::{Metrics, Policy};
use super::roster::Roster;
use families::Node;
use http::Asked;

/// With more unfinished exchanges than this, the oldest is dropped.
const MOST_SCRAPERS: usize = 32;
/// Taken in one round, so that a flood never keeps the workers from being heard.
const MOST_NEW_SCRAPERS: usize = 16;
/// A page is served again for this long, so that a flood of scrapes costs little.
const FRESH: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(5);

enum Port {
    Off,
    Open(TcpListener),
    Failed { cause: String, retry: Instant },
}

pub struct Endpoint {
    wanted: Option<SocketAddr>,
    port: Port,
    scrapers: Vec<Exchange<TcpStream>>,
    page: Option<(Instant, String)>,
    started_unix_s: i64,
}

impl Endpoint {
    pub fn new() -> Endpoint {
        let started_unix_s = jiff::Timestamp::now().as_second();
        Endpoint { wanted: None, port: Port::Off, scrapers: Vec::new(), page: None, started_unix_s }
    }

    pub fn follow(&mut self, policy: &Metrics) {
        self.page = None;
        if self.wanted != policy.listen {
            // The old port is closed first, since the new address may overlap it.
            (self.wanted, self.port) = (policy.listen, Port::Off);
            self.scrapers.clear();
        }
        if !matches!(self.port, Port::Open(_)) {
            self.open();
        }
    }

    fn open(&mut self) {
        let Some(wanted) = self.wanted else { return };
        match TcpListener::bind(wanted).and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
        {
            Ok(listener) => {
                self.port = Port::Open(listener);
                log(format_args!("metrics are at http://{}/metrics", self.address().unwrap_or(wanted)));
            }
            Err(cause) => self.fail(format!("{wanted}: {cause}")),
        }
    }

    fn fail(&mut self, cause: String) {
        if self.error().as_ref() != Some(&cause) {
            log(format_args!("metrics are not served: {cause}; tuning goes on, and the port is tried again"));
        }
        self.port = Port::Failed { cause, retry: Instant::now() + RETRY };
    }

    fn listener(&self) -> Option<&TcpListener> {
        if let Port::Open(listener) = &self.port { Some(listener) } else { None }
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.listener()?.local_addr().ok()
    }

    pub fn error(&self) -> Option<String> {
        if let Port::Failed { cause, .. } = &self.port { Some(cause.clone()) } else { None }
    }

    fn retry(&self) -> Option<Instant> {
        if let Port::Failed { retry, .. } = self.port { Some(retry) } else { None }
    }

    pub fn due(&self) -> Option<Instant> {
        self.scrapers.iter().map(|scraper| scraper.deadline).chain(self.retry()).min()
    }

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let listener = self.listener().map(|listener| PollFd::new(listener, PollFlags::IN));
        self.scrapers.iter().map(Exchange::interest).chain(listener)
    }

    /// `ready` is in the order of [`Self::interests`].
    pub fn serve(&mut self, ready: &[bool], policy: &Policy, roster: &Roster) {
        let is_called = ready.get(self.scrapers.len()) == Some(&true);
        for (scraper, ready) in std::mem::take(&mut self.scrapers).into_iter().zip(ready) {
            if *ready || Instant::now() >= scraper.deadline {
                self.attend(scraper, policy, roster);
            } else {
                self.scrapers.push(scraper);
            }
        }
        if is_called {
            self.accept(policy, roster);
        }
        if self.retry().is_some_and(|retry| Instant::now() >= retry) {
            self.open();
        }
    }

    fn accept(&mut self, policy: &Policy, roster: &Roster) {
        for _ in 0..MOST_NEW_SCRAPERS {
            match self.listener().map(TcpListener::accept) {
                Some(Ok((socket, _))) if socket.set_nonblocking(true).is_ok() => {
                    self.attend(Exchange::new(socket), policy, roster);
                    if self.scrapers.len() > MOST_SCRAPERS {
                        self.scrapers.remove(0);
                    }
                }
                // Out of descriptors, the listener would stay readable and the agent would spin.
                Some(Err(cause))
                    if !matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) =>
                {
                    return self.fail(cause.to_string());
                }
                _ => return,
            }
        }
    }

    /// Takes an exchange as far as it goes without waiting, and keeps it if there is more to come.
    fn attend(&mut self, mut scraper: Exchange<TcpStream>, policy: &Policy, roster: &Roster) {
        let mut goes_on = true;
        if !scraper.is_answering() {
            goes_on = scraper.receive(http::LARGEST_REQUEST);
            match http::read(scraper.received()) {
                Asked::Unfinished => {}
                Asked::Metrics { with_body } => {
                    scraper.answer(http::answer("200 OK", self.page(policy, roster), with_body));
                }
                Asked::Wrongly(status) => scraper.answer(http::answer(status, "Try GET /metrics\n", true)),
            }
        }
        if scraper.is_answering() {
            goes_on = scraper.send();
        }
        if goes_on && Instant::now() < scraper.deadline {
            self.scrapers.push(scraper);
        }
    }

    fn page(&mut self, policy: &Policy, roster: &Roster) -> &str {
        self.page.take_if(|(made, _)| made.elapsed() >= FRESH);
        let render = || {
            let node = Node {
                policy,
                jobs: roster.jobs().collect(),
                totals: &roster.totals,
                started_unix_s: self.started_unix_s,
                now_unix_s: jiff::Timestamp::now().as_second(),
            };
            (Instant::now(), node.page().into_text())
        };
        &self.page.get_or_insert_with(render).1
    }
}

//! Asking the agent and the name service, in a thread, since either may stall and the keys must not.

use std::collections::BTreeMap;
use std::io::{PipeReader, Read, Write, pipe};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, SystemTime};

use trimtab_host::job::User;
use trimtab_runtime::Result;
use trimtab_runtime::agent::client;
use trimtab_runtime::agent::status::{JobStatus, Status};

const INTERVAL: Duration = Duration::from_secs(1);

/// The agent's status at one time.
pub struct Sight {
    pub status: Status,
    pub names: Names,
    pub unix_s: i64,
}

/// Users' names, by uid.
#[derive(Clone, Default)]
pub struct Names(BTreeMap<u32, Option<String>>);

impl Names {
    pub fn look(&mut self) -> Result<Sight> {
        let status = client::status()?;
        for job in &status.jobs {
            self.0.entry(job.uid).or_insert_with(|| User::name_of(job.uid));
        }
        let unix_s = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        Ok(Sight { status, names: self.clone(), unix_s })
    }

    pub fn of(&self, job: &JobStatus) -> String {
        self.0.get(&job.uid).cloned().flatten().unwrap_or_else(|| job.uid.to_string())
    }
}

/// Readable when there is news.
pub struct Feed {
    news: Receiver<Result<Sight>>,
    bell: PipeReader,
}

impl Feed {
    pub fn start() -> std::io::Result<Feed> {
        let ((sender, news), (bell, mut ring)) = (sync_channel(1), pipe()?);
        rustix::io::ioctl_fionbio(&bell, true)?;
        std::thread::Builder::new().spawn(move || {
            let mut names = Names::default();
            while sender.send(names.look()).is_ok() && ring.write_all(&[0]).is_ok() {
                std::thread::sleep(INTERVAL);
            }
        })?;
        Ok(Feed { news, bell })
    }

    pub fn latest(&self) -> Option<Result<Sight>> {
        let _ = (&self.bell).read(&mut [0; 8]);
        self.news.try_iter().last()
    }
}

impl AsFd for Feed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

//! The tables of messages and batches as CSV. Their columns are the keys that JSON has.

use std::io::{self, Write};

use serde::Serialize;

use super::{Batch, Message};
use crate::export::csv::inert;

pub trait Row: Serialize {
    /// Spelt out, because a table with no rows still has a header.
    const COLUMNS: &str;

    fn write(&self, csv: &mut csv::Writer<impl Write>) -> csv::Result<()>;
}

impl Row for Message<'_> {
    const COLUMNS: &'static str =
        "from,to,bytes,tag,communicator,sent_s,received_s,transfer_s,late_sender_s,late_receiver_s,batch";

    fn write(&self, csv: &mut csv::Writer<impl Write>) -> csv::Result<()> {
        csv.serialize(Message { from: &inert(self.from), to: &inert(self.to), ..*self })
    }
}

impl Row for Batch<'_> {
    const COLUMNS: &'static str =
        "batch,from,to,messages,bytes,first_sent_s,last_sent_s,first_received_s,last_received_s";

    fn write(&self, csv: &mut csv::Writer<impl Write>) -> csv::Result<()> {
        csv.serialize(Batch { from: &inert(self.from), to: &inert(self.to), ..*self })
    }
}

pub fn write_csv<R: Row>(rows: &[R], mut out: impl Write) -> io::Result<()> {
    writeln!(out, "{}", R::COLUMNS)?;
    let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    rows.iter().try_for_each(|row| row.write(&mut csv)).map_err(|error| match error.into_kind() {
        // Keeps its kind, so that a closed pipe is recognised.
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    })?;
    csv.flush()
}

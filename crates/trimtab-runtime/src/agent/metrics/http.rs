//! As much of HTTP as a scrape needs: one request for each connection.

use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;

pub const LARGEST_REQUEST: usize = 8 << 10;
const MOST_HEADERS: usize = 64;

#[derive(Debug, PartialEq)]
pub enum Asked {
    Unfinished,
    Metrics {
        with_body: bool,
    },
    /// With the status that says so.
    Wrongly(&'static str),
}

pub fn read(received: &[u8]) -> Asked {
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(received) {
        Ok(httparse::Status::Partial) if received.len() < LARGEST_REQUEST => Asked::Unfinished,
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            Asked::Wrongly("431 Request Header Fields Too Large")
        }
        Err(_) => Asked::Wrongly("400 Bad Request"),
        Ok(httparse::Status::Complete(_)) => {
            match (request.method, request.path.and_then(|path| path.split('?').next())) {
                (Some(method @ ("GET" | "HEAD")), Some("/metrics")) => {
                    Asked::Metrics { with_body: method == "GET" }
                }
                (_, Some("/metrics")) => Asked::Wrongly("405 Method Not Allowed"),
                _ => Asked::Wrongly("404 Not Found"),
            }
        }
    }
}

pub fn answer(status: &str, body: &str, with_body: bool) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE}\r\nContent-Length: {}\r\n\
         X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
        body.len()
    );
    (head + if with_body { body } else { "" }).into_bytes()
}

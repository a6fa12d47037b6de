//! Serves the repositories in a folder over HTTP: through `git http-backend`, or as static files.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use super::World;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    Smart,
    Dumb,
}

/// Returns the address of the world's root folder.
pub fn serve(world: &World, protocol: Protocol) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let root = world.root.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            answer(&stream, &root, protocol);
        }
    });
    address
}

fn answer(mut stream: &TcpStream, root: &Path, protocol: Protocol) {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(request) = head.first() else { return };
    let words: Vec<&str> = request.split(' ').collect();
    let (path, query) = words[1].split_once('?').unwrap_or((words[1], ""));
    let header = |name: &str| {
        let mut fields = head.iter().filter_map(|line| line.split_once(": "));
        let found = fields.find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map_or("", |(_, value)| value)
    };
    let reply = if protocol == Protocol::Dumb {
        match fs_err::read(root.join(&path[1..])) {
            Ok(bytes) => [b"HTTP/1.0 200 OK\r\n\r\n", &bytes[..]].concat(),
            Err(_) => b"HTTP/1.0 404 Not Found\r\n\r\n".to_vec(),
        }
    } else {
        let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
        reader.read_exact(&mut body).unwrap();
        let mut backend = Command::new(root.join("bin/git"))
            .arg("http-backend")
            .env_clear()
            .env("GIT_PROJECT_ROOT", root)
            .envs([
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REQUEST_METHOD", words[0]),
                ("PATH_INFO", path),
                ("QUERY_STRING", query),
                ("CONTENT_TYPE", header("content-type")),
                ("HTTP_CONTENT_ENCODING", header("content-encoding")),
                ("GIT_PROTOCOL", header("git-protocol")),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        backend.stdin.take().unwrap().write_all(&body).unwrap();
        let output = backend.wait_with_output().unwrap().stdout;
        [b"HTTP/1.0 200 OK\r\n", &output[..]].concat()
    };
    // git hangs up on an answer that it no longer needs.
    stream.write_all(&reply).unwrap_or_default();
}

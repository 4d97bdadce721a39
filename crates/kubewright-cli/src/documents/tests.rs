use serde_json::json;

use super::*;

const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";

fn bodies(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    parse("f", bytes.as_ref()).unwrap().into_iter().map(|document| document.body).collect()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    parse("f", bytes.as_ref()).map(|documents| documents.len()).unwrap_err().to_string()
}

#[test]
fn every_way_of_saving_an_object_reads_the_same() {
    let expected =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "é😀\nb\n"}});
    let yaml = format!("{HEAD}data:\n  k: |\n    é😀\n    b\n");
    let pretty = format!("{expected:#}");
    let utf16 = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        yaml.replace('\n', "\r\n"),
        format!("\u{feff}{yaml}"),
        format!("# note\n---\n---\n# only a comment\n---\n{yaml}...\n---\n"),
        format!("apiVersion: v1\nkind: List\nitems:\n- {expected}\n"),
        format!("kind: List\nitems: []\n---\n{yaml}"),
        expected.to_string(),
        expected.to_string().replace('😀', r"\ud83d\ude00"),
        format!("\u{feff}{}", pretty.replace("  ", "\t").replace('\n', "\r\n")),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(bodies(&bytes), std::slice::from_ref(&expected), "{}", String::from_utf8_lossy(&bytes));
    }
    assert!(bodies("").is_empty());
}

#[test]
fn scalars_mean_what_they_do_to_kubectl() {
    let body = &bodies(format!("{HEAD}x: {{mode: 0644, flag: yes, 80: '1.10', day: 2024-01-02, cpu: 500m}}"))[0];
    assert_eq!(body["x"], json!({"mode": 420, "flag": true, "80": "1.10", "day": "2024-01-02", "cpu": "500m"}));
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    let list = "kind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: a}}\n- kind: Pod\n";
    for (text, line, cause) in [
        (format!("{HEAD}  name: b\n"), 5, "duplicate"),
        (format!("{HEAD}data:\n\tk: v\n"), 6, "tab"),
        (format!("{HEAD}---\nkind: Pod\n"), 6, "apiVersion is missing"),
        (format!("{HEAD}---\n---\n{list}"), 10, "apiVersion is missing"),
        (HEAD.replace("name: a", "name: 12"), 1, "metadata.name must be a string"),
        (HEAD.replace("\n  name: a", " 3"), 1, "metadata.name is missing"),
        (HEAD.replace(": v1", ":\u{a0}v1"), 2, "line 1 has a no-break space"),
        (HEAD.replace("name: a", r#"name: "a\0""#), 1, "control character"),
        ("- a\n".to_owned(), 1, "expected an object"),
    ] {
        let message = refusal(&text);
        assert!(message.starts_with(&format!("f:{line}: ")) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_refusal_does_not_quote_the_input() {
    let message = refusal(format!("{HEAD}stringData:\n  password: \"hunter2\n"));
    assert!(!message.contains("hunter2"), "{message}");
}

#[test]
fn bytes_that_are_not_text_are_refused() {
    let message = refusal([HEAD.as_bytes(), b"data: {k: caf\xe9}\n"].concat());
    assert!(message.starts_with("f:5: this is not UTF-8"), "{message}");
}

#[test]
fn nesting_stops_at_the_limit() {
    let nested = |levels| format!("{HEAD}x: {}{}", "[".repeat(levels), "]".repeat(levels));
    // On as much stack as the main thread has; a test thread gets a quarter of it.
    let check = move || {
        assert_eq!(bodies(nested(MAX_DEPTH - 1)).len(), 1);
        for levels in [MAX_DEPTH, 100_000] {
            let message = refusal(nested(levels));
            assert!(message.starts_with("f:5: "), "{message}");
        }
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn runaway_aliases_are_refused_and_ordinary_ones_work() {
    let repeat = |anchor: usize, times| format!("*a{anchor},").repeat(times);
    assert_eq!(bodies(format!("{HEAD}a: &a0 x\nb: [{}]", repeat(0, 500)))[0]["b"][499], "x");

    let laughs: String = (1..12).map(|n| format!("k{n}: &a{n} [{}]\n", repeat(n - 1, 9))).collect();
    let wide = format!("k0: &a0 {}\nk1: [{}]", "x".repeat(100_000), repeat(0, 40_000));
    for bomb in [format!("k0: &a0 x\n{laughs}"), wide] {
        let message = refusal(format!("{HEAD}{bomb}"));
        assert!(message.contains("too large or too complex"), "{message}");
    }
}

#[test]
fn oversized_objects_and_files_are_refused() {
    let copies = "*a,".repeat(170);
    let message = refusal(format!("{HEAD}a: &a {}\nb: [{copies}]", "x".repeat(100_000)));
    assert!(message.contains("ConfigMap a is larger than 16 MiB"), "{message}");

    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_FILE_BYTES as u64 + 1).unwrap();
    assert!(read(file.path()).unwrap_err().to_string().contains("larger than 256 MiB"));
}

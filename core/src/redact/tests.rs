//! The rules together, on whole texts.

use super::*;

fn masked(rules: &str, form: Form, text: &str) -> String {
    let mut redactor = Redactor::default();
    redactor.add_rules(rules).unwrap();
    redactor
        .mask(text.as_bytes(), form)
        .map_or(text.into(), |bytes| String::from_utf8(bytes).unwrap())
}

/// `§` stands for the secret, and must be all that changes.
fn assert_masks(rules: &str, form: Form, templates: &[&str]) {
    for template in templates {
        for padding in [0, 40, 57, 58, 59, 60, 61, 62, 63, 200] {
            let template = format!("{}{template}{}", " ".repeat(padding), " ".repeat(padding));
            assert_eq!(
                masked(rules, form, &template.replace('§', "sk-123")),
                template.replace('§', MASK)
            );
        }
    }
}

#[test]
fn credential_keys_are_masked_in_any_spelling_and_at_any_level() {
    assert_masks(
        "",
        Form::Json,
        &[
            r#"{"a": 1.50, "API-Key" : "§", "dbPassword":"§", "b":"\u00e9"}"#,
            r#"{"user[password]":"§"}"#,
            r#"{"Authorization":["§", "§"],"pass\u0077ord":"§"}"#,
            r#"{"text":"{\"access_token\": \"§\", \"inner\":\"{\\\"secret\\\":\\\"§\\\"}\"}"}"#,
            r#"{"text":"{\u0022password\u0022:\u0022§\u0022}"}"#,
            r#"{"text":"{\"password\"\n:\n\"§\"} or {'token': '§'}"}"#,
            r#"{"text":"cut short {\"password\":\"§","next":"kept"}"#,
        ],
    );
}

#[test]
fn what_only_looks_like_a_credential_stays() {
    assert_masks(
        "",
        Form::Json,
        &[
            r#"{"progressToken":"p1","max_tokens":"9","nextPageToken":"n","password":{"type":"string"},"secret":7}"#,
            r#"{"a":"\"password\":","b":"x","code":"let password = read(); token: String"}"#,
        ],
    );
    assert_masks(
        "",
        Form::Schemas,
        &[r#"{"examples":[{"password":"example"}]}"#],
    );
    assert_masks(
        "",
        Form::ErrorJson,
        &[r#"{"a":"password=","b":"invalid token: expired"}"#],
    );
}

#[test]
fn a_key_inside_a_secret_takes_no_more_text_with_it() {
    for (form, secret) in [
        (Form::Json, "secret':'"),
        (Form::Json, "'token':'x"),
        (Form::ErrorJson, "password="),
    ] {
        let message = |secret: &str| {
            let inner = serde_json::json!({"password": secret, "rest": "it's kept"}).to_string();
            serde_json::json!({"text": serde_json::json!({"text": inner}).to_string()}).to_string()
        };
        assert_eq!(masked("", form, &message(secret)), message(MASK));
    }
}

#[test]
fn the_quick_tests_agree_wherever_a_key_stands() {
    let mut keys = Keys::credentials();
    for key in ["q", "pin2", "clé"] {
        keys.add(key);
    }
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = [
        "Token",
        "api_ke-y",
        "pin2",
        "clé",
        "Q",
        "state",
        "\"",
        "\":",
        "\\\":",
        ":",
        " ",
        "\\n",
        "'",
        "\\u0041",
        "0123456789",
    ];
    let mut found = 0;
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..24))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        let text = format!("{{   {text}");
        let is_key = keys.may_match_json(text.as_bytes());
        assert_eq!(
            is_key,
            keys.may_match_json_portably(text.as_bytes()),
            "{text}"
        );
        let mut has_value = false;
        let syntax = keys::Syntax {
            is_inner: false,
            single_quotes: true,
            bare_keys: false,
        };
        keys.search(text.as_bytes(), syntax, |_, _| has_value = true);
        assert!(is_key || !has_value, "{text}");
        found += usize::from(has_value);
    }
    assert!(found > 100);
}

#[test]
fn error_text_and_logs_need_no_quotes() {
    assert_masks(
        "",
        Form::ErrorJson,
        &[r#"{"message":"GET /x?api_key=§&y=1 failed, password: \"§\""}"#],
    );
    assert_masks(
        "",
        Form::Text,
        &[
            r#"Login { user: "a", password: Some("§") } Authorization: Bearer § or authorization=token §"#,
        ],
    );
    assert_eq!(
        masked("", Form::Text, r#"{"password":"cut sho"#),
        r#"{"password":"[masked]"#
    );
}

#[test]
fn added_keys_paths_and_patterns_keep_the_json_whole() {
    assert_masks(
        "pin, /sk-\\d{2,9}/",
        Form::Json,
        &[r#"{"PIN":"§","§":["a § b","{\"x\":\"§\"}"]}"#],
    );
    assert_eq!(
        masked(r"/\d{4}/", Form::Json, r#"[12345.5,"\u00e9",true]"#),
        r#"["[masked]","\u00e9",true]"#
    );
    assert_eq!(
        masked("/a.*/", Form::Json, r#"["a\"b","c",false]"#),
        r#"["[masked]","c",false]"#
    );
    let paths = masked(
        "cards.*.number",
        Form::Json,
        r#"{"p":{"cards":[{"number":{"n":1}, "x":2}]},"number":3}"#,
    );
    assert_eq!(
        paths,
        r#"{"p":{"cards":[{"number":"[masked]", "x":2}]},"number":3}"#
    );
    assert!(
        !Redactor::none()
            .add_rules("/secret(/")
            .unwrap_err()
            .to_string()
            .contains("secret")
    );
}

//! The rules together, on whole texts. `tests/e2e/secrets` has the table of notations.

use super::edit::QUOTED_MASK;
use super::*;
use crate::json;
use crate::record::Kind;

fn masked(rules: &str, form: Form, text: &str) -> String {
    let mut redactor = Redactor::default();
    redactor.add_rules(rules).unwrap();
    redactor
        .mask(text.as_bytes(), form)
        .map_or(text.into(), |masked| masked.into_text().content)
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
        Form::Json,
        &[r#"{"a":"password=","b":"invalid token: expired"}"#],
    );
}

#[test]
fn a_key_inside_a_secret_takes_no_more_text_with_it() {
    for (form, secret) in [
        (Form::Json, "secret':'"),
        (Form::Json, "'token':'x"),
        (Form::Json, "password="),
    ] {
        let message = |secret: &str| {
            let inner = serde_json::json!({"password": secret, "rest": "it's kept"}).to_string();
            serde_json::json!({"text": serde_json::json!({"text": inner}).to_string()}).to_string()
        };
        assert_eq!(masked("", form, &message(secret)), message(MASK));
    }
}

#[test]
fn error_text_and_logs_need_no_quotes() {
    assert_masks(
        "",
        Form::Json,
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

#[test]
fn an_added_key_counts_in_any_spelling_and_notation() {
    assert_masks(
        "card_number, q, clé",
        Form::Json,
        &[
            r#"{"cardNumber":"§","Card Numbe-r":"§","q":"§","faq":"kept"}"#,
            r#"{"clé":"§","cl\u00e9":"§","text":"<card-number>§</card-number> q=§"}"#,
        ],
    );
}

#[test]
fn an_added_key_has_any_number_masked_however_short() {
    let in_json = [
        (
            r#"{"cvv":123,"password":123}"#,
            r#"{"cvv":"§","password":123}"#,
        ),
        (r#"{"cvv": 0 }"#, r#"{"cvv": "§" }"#),
        (r#"{"cvv":-1.5e+3,"n":1}"#, r#"{"cvv":"§","n":1}"#),
        (
            r#"{"cvv":[1, 22],"n":[1]}"#,
            r#"{"cvv":["§", "§"],"n":[1]}"#,
        ),
        (r#"{"cvv":"1.2.3"}"#, r#"{"cvv":"§"}"#),
        (r#"{"text":"{\"cvv\":7}"}"#, r#"{"text":"{\"cvv\":\"§\"}"}"#),
        (
            r#"{"cvv":null,"a":{"cvv":[]}}"#,
            r#"{"cvv":null,"a":{"cvv":[]}}"#,
        ),
        (
            r#"{"name":"cvv","value":12}"#,
            r#"{"name":"cvv","value":"§"}"#,
        ),
    ];
    for (text, wanted) in in_json {
        assert_eq!(masked("cvv", Form::Json, text), wanted.replace('§', MASK));
    }

    let notations = [
        "cvv=§",
        "CVV=§",
        "cvv: §",
        "--cvv §",
        "<cvv>§</cvv>",
        "?cvv=§&a=1",
        "Card { cvv: § }",
    ];
    for notation in notations {
        for number in ["7", "123", "12.50", "-3"] {
            // A flag's value cannot begin with a dash.
            if notation.starts_with("--") && number.starts_with('-') {
                continue;
            }
            let text = notation.replace('§', number);
            assert_eq!(
                masked("cvv", Form::Text, &text),
                notation.replace('§', MASK)
            );
        }
    }
}

#[test]
fn an_added_key_has_its_number_masked_as_programs_print_it() {
    let printed = [
        (
            r#"Object {"cvv": Number(737)}"#,
            r#"Object {"cvv": Number("§")}"#,
        ),
        (r#"{"cvv": Some(737)}"#, r#"{"cvv": Some("§")}"#),
        ("Card { cvv: Cvv(737) }", "Card { cvv: Cvv(§) }"),
        ("Card { cvv: [7, 3], n: 1 }", "Card { cvv: [§, §], n: 1 }"),
        ("cvv = [737, 2]", "cvv = [§, §]"),
        (r#"cvv: ["ab cd", "ef"]"#, r#"cvv: ["§", "§"]"#),
        ("cvv: Cvv(\n    737,\n)", "cvv: Cvv(\n    §,\n)"),
        ("(cvv=Some(737)), n=1", "(cvv=Some(§)), n=1"),
        ("cvv=Tiger(12)kQ!zz7 n=1", "cvv=§ n=1"),
        ("cvv=Tiger(12kQ!zz7 n=1", "cvv=§ n=1"),
        ("cvv=[masked]x9 n=1", "cvv=§x9 n=1"),
        ("cvv:[1]hunter2x9 n:1", "cvv:[§ n:1"),
        ("map[cvv:[737 738] n:1]", "map[cvv:[§ §] n:1]"),
        (r#"("cvv", 737)"#, r#"("cvv", "§")"#),
        (r#"["cvv","737"]"#, r#"["cvv","§"]"#),
        (r#"{"cvv": 737"#, r#"{"cvv": "§""#),
        (r#"{"cvv":"yourDog"}"#, r#"{"cvv":"§"}"#),
        (r#"{"cvv":"${CVV}"}"#, r#"{"cvv":"${CVV}"}"#),
    ];
    for (text, wanted) in printed {
        let once = masked("cvv", Form::Text, text);
        assert_eq!(once, wanted.replace('§', MASK));
        assert_eq!(masked("cvv", Form::Text, &once), once);
    }
}

#[test]
fn a_list_is_read_past_the_items_that_are_no_secrets() {
    let lists = [
        (r#"{"password":["","hunter2"]}"#, r#"{"password":["","§"]}"#),
        (
            r#"{"password":[null,"${A}",1,"b"]}"#,
            r#"{"password":[null,"${A}",1,"§"]}"#,
        ),
        (
            r#"{"cvv":[1,null,"2",3],"n":4}"#,
            r#"{"cvv":["§",null,"§","§"],"n":4}"#,
        ),
    ];
    for (text, wanted) in lists {
        assert_eq!(masked("cvv", Form::Json, text), wanted.replace('§', MASK));
    }
}

#[test]
fn an_added_key_leaves_the_numbers_of_json_rpc_and_our_own() {
    let message = r#"{"jsonrpc":"2.0","id":7,"error":{"code":-32601,"data":{"code":§,"id":§}}}"#;
    assert_eq!(
        masked("code,id", Form::Json, &message.replace('§', "12")),
        message.replace('§', QUOTED_MASK)
    );

    let marker = r#"{"label":"a","state":{"version":§},"versions":{"version":3}}"#;
    let attributes = r#"{"mcp_trace.state.version":3}"#;
    let mut row = Record {
        kind: Kind::Marker,
        data: Some(marker.replace('§', "12").into()),
        attributes: Some(attributes.into()),
        ..Record::default()
    };
    Redactor::with_setting(Some("version"))
        .unwrap()
        .mask_row(&mut row);
    assert_eq!(
        row.data.as_deref(),
        Some(&*marker.replace('§', QUOTED_MASK))
    );
    assert_eq!(
        json::get(
            row.attributes.unwrap().as_bytes(),
            &["mcp_trace.state.version"]
        ),
        Some(&b"3"[..])
    );
}

#[test]
fn a_password_that_is_a_number_leaves_json_whole_at_each_level() {
    assert_eq!(
        masked(
            "",
            Form::Json,
            r#"{"password":123456,"a":"{\"pwd\": 1234}","token":123456}"#
        ),
        r#"{"password":"[masked]","a":"{\"pwd\": \"[masked]\"}","token":123456}"#
    );
}

#[test]
fn a_long_secret_is_masked_to_its_end() {
    let secret = "a b ".repeat(20_000);
    let text = format!(r#"{{"password":"{secret}","next":"token=abc123xyz"}}"#);
    assert_eq!(
        masked("", Form::Json, &text),
        r#"{"password":"[masked]","next":"token=[masked]"}"#
    );
}

#[test]
fn of_a_key_and_its_exemption_the_later_wins() {
    let text = r#"{"token":"a","access_token":"b"}"#;
    assert_eq!(
        masked("token,!token", Form::Json, text),
        r#"{"token":"a","access_token":"[masked]"}"#
    );
    assert_eq!(
        masked("!token,token,!key:AccessToken", Form::Json, text),
        r#"{"token":"[masked]","access_token":"b"}"#
    );
}

#[test]
fn a_path_reaches_a_log_field_of_any_type() {
    let mut redactor = Redactor::default();
    redactor.add_rules("card.number").unwrap();
    let field = |name, value| {
        redactor
            .mask_field(name, value)
            .map(|masked| masked.content)
    };

    for (name, value) in [
        ("card.number", "4111"),
        ("order.card.number", "true"),
        ("card", "Card { number: 4111 }"),
        ("order", "Order { card: Card { number: 4111 } }"),
    ] {
        assert_eq!(field(name, value).as_deref(), Some(MASK), "{name}");
    }
    assert_eq!(
        field("card", r#"{"number":4111,"cvc":1}"#).unwrap(),
        r#"{"number":"[masked]","cvc":1}"#
    );
    assert_eq!(field("card", "Card { holder: ann }"), None);
    assert_eq!(field("number", "4111"), None);
}

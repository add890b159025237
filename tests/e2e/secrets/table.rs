//! Invented secrets in many notations, and texts that only look as if they had one.

use fastrand::Rng;
use mcp_trace_core::names::MASK;

/// What stands between `«` and `»` is the secret. In it, `§` becomes 12 random letters and digits,
/// `¶` becomes 40, and `†` 16 capitals and digits.
const SECRETS: &[&str] = &[
    // Known shapes, with nothing around them that would tell.
    "the id is «AKIA†».",
    "assumed «ASIA†»",
    "maps «AIza¶»",
    "got «ya29.¶» back",
    "«GOCSPX-¶»",
    "«dop_v1_¶»",
    "«hvs.¶»",
    "use «ghp_¶» to push",
    "«ghs_¶»",
    "«github_pat_§_¶»",
    "«glpat-§§»",
    "«npm_¶»",
    "«pypi-¶¶»",
    "«dckr_pat_§§»",
    "«xoxb-1234567890-1234567890-§§»",
    "«xapp-1-§-¶»",
    "https://hooks.slack.com/services/«T0AB12CD3/B0EF45GH6/§§»",
    "https://discord.com/api/webhooks/«123456789012345678/¶»",
    "https://api.telegram.org/bot«1234567890:AA¶»/getMe",
    "«SG.§§.¶»",
    "«sk_live_§§»",
    "«rk_test_§§»",
    "«whsec_¶»",
    "«shpat_¶»",
    "«sk-proj-¶»",
    "«sk-ant-api03-¶»",
    "«hf_¶»",
    "«gsk_¶»",
    "saw «eyJhbGciOiJIUzI1NiJ9.eyJ§§.¶» today",
    "sent Bearer «§§», and waited",
    "Basic «YW5uOmh1bnRlcjI=» was refused",
    "-----BEGIN RSA PRIVATE KEY-----\n«¶§§\n¶§§\n§»\n-----END RSA PRIVATE KEY-----",
    "1\t-----BEGIN OPENSSH PRIVATE KEY-----\n2\t«¶§§»\n3\t«§§»\n4\t-----END OPENSSH PRIVATE KEY-----",
    "-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n«¶§§»\n-----END PGP PRIVATE KEY BLOCK-----",
    "-----BEGIN PRIVATE KEY-----\n«¶§§»",
    // URLs and connection strings.
    "postgresql://app:«§»@db.invalid:5432/shop",
    "redis://:«§»@cache.invalid",
    "mongodb+srv://app:«§@/§»@cluster.invalid/shop?retryWrites=true",
    "https://«¶»@git.invalid/shop.git",
    "https://shop.invalid/?page=2&access_token=«§»&lang=en",
    "https://blob.invalid/a?sv=2026-01-01&sig=«§%2B§%3D»&sp=r",
    "https://s3.invalid/a?X-Amz-Expires=60&X-Amz-Signature=«¶»",
    "https://maps.invalid/?key=«§§»#top",
    "https://app.invalid/callback?code=«¶»&state=1",
    "https://app.invalid/?next=%2Fcart%3Fapi_key%3D«§»%26x%3D1",
    "Server=db;User Id=sa;Password=«§;!1»;Database=shop",
    "Driver={ODBC};Uid=app;Pwd=«§»;",
    "AccountName=shop;AccountKey=«¶+/§==»;EndpointSuffix=invalid",
    "jdbc:mysql://db.invalid/shop?user=app&password=«§»",
    "host=db user=app password=«§» sslmode=require",
    // Env files and shells.
    "MODE=dev\nDB_PASSWORD=«§»\nPORT=1",
    "export NPM_TOKEN=«§»",
    "DB_PASS=\"«§ with spaces»\"",
    "MYSQL_PWD='«§»'",
    "SMTP_PW=«§»",
    "POSTGRES_PASSWORD=«correcthorse»\r\n",
    "JWT_SECRET=«§(#§)»",
    "STRIPE_KEY=«§§»",
    "API_KEY_PROD=«§»",
    "AZURE_PAT=«¶»",
    "PGPASSWORD=«§» psql -h db",
    "config/.env:3:REDIS_PASSWORD=«§»",
    "$env:VAULT_TOKEN = \"«§»\"",
    "ENV ADMIN_PASSWORD «§»",
    "//registry.invalid/:_authToken=«§»",
    // Configuration files.
    "users:\n- name: ops\n  user:\n    token: «§»\n",
    "db:\n  password: «correcthorse»  # rotate\n",
    "client_secret: '«§»'",
    "secret: |\n  «§\n  §»\nnext: 1",
    "client-key-data: «¶¶»",
    "env:\n- name: DB_PASSWORD\n  value: «§»\n- name: MODE\n  value: dev",
    "[default]\naws_secret_access_key = «¶»\nregion = eu-west-1",
    "[mail]\npassword = «correcthorse»\n",
    "[db]\napi_key = \"«§»\"",
    "secret = \"\"\"«§»\"\"\"",
    "spring.datasource.password=«§»",
    "machine git.invalid login ann password «§»",
    "requirepass «§»",
    "passphrase: «§ horse battery»\n",
    "<user><password>«§»</password></user>",
    "<wsse:Password><![CDATA[«§»]]></wsse:Password>",
    "<db user=\"app\" password=\"«§»\"/>",
    "<add key=\"ApiKey\" value=\"«§»\"/>",
    "<property name=\"db.password\">«§»</property>",
    "<name>fs.secret.key</name>\n<value>«§»</value>",
    "<key>AccessToken</key>\n<string>«§»</string>",
    // JSON, and its relatives.
    r#"{"GH_TOKEN":"«§»","n":1}"#,
    r#"{"auths":{"registry.invalid":{"auth":"«§§»"}}}"#,
    r#"{"API Key" : "«§»"}"#,
    r#"[{"name":"DB_PASSWORD","value":"«§»"},{"name":"MODE","value":"dev"}]"#,
    r#"{"Value":"«§»","Key":"api_key"}"#,
    r#"{"Env":["MODE=dev","POSTGRES_PASSWORD=«§»"]}"#,
    r#"{"args":["--port","80","--api-key","«§»"]}"#,
    r#"{"headers":[["X-Api-Key","«§»"]]}"#,
    "{'refresh_token': '«§»'}",
    "{ user: 'ann', pass: '«§»' }",
    // HTTP.
    "GET /cart\r\nAuthorization: Bearer «§»\r\nAccept: */*",
    "Proxy-Authorization: Token «§»",
    "Authorization: «Digest username=\"ann\", response=\"¶\"»\nHost: a",
    "X-Api-Key: «§»",
    "Cookie: «theme=dark; session=§»\n",
    "Set-Cookie: «sid=§; HttpOnly»",
    // Command lines.
    "deploy --token «§» --force",
    "deploy --db-password=«§»",
    "java -Djavax.net.ssl.keyStorePassword=«§» -jar a.jar",
    "curl -s -u ann:«§» https://shop.invalid",
    "curl -H 'X-Auth-Token: «§»' https://shop.invalid",
    "mysql -u root -p«§» shop",
    "docker login -u ann -p «§» registry.invalid",
    "CREATE USER ann WITH PASSWORD '«§»';",
    "ALTER USER ann IDENTIFIED BY '«§»';",
    "mongosh -u ann -p «§» shop",
    "args:\n  - --password\n  - «§»\n",
    // Values that could pass for something else.
    "  POSTGRES_PASSWORD: «Zr)&cbP)CqGcqHLr»",
    "  password: «sQ(Iv7!aYgi^ds+F)»",
    "login password=«qG)27LD#P(h4&_M» user=ann",
    "password: «correct horse battery»\n",
    "EMAIL_PASSWORD=«abcd efgh ijkl mnop»\n",
    "export API_TOKEN='«swordfish»'",
    "api_key = «qwhzkvmrplxndtbs»",
    "machine git.invalid\nlogin ann\npassword «swordfish»\n",
    "db: {user: ann, password: «swordfish», port: 1}",
    "postgres://ann:«p@ss,§»@db.invalid/shop",
    // Rarer places.
    "API_KEYS=«§,§»",
    r#"{"apiKeys":["«§»","«§»"]}"#,
    "TOKEN_GITHUB=«¶»",
    "tls.key: «LS0tLS1CRUdJTiBQUklW¶+¶==»",
    "ann:«§»@tcp(db:3306)/shop",
    "source.setPassword(\"«§»\");",
    "const secret = process.env.JWT_SECRET || '«§»';",
    "define('DB_PASSWORD', '«swordfish»');",
    "<wsse:Password Type=\"PasswordText\">«§»</wsse:Password>",
    "<password><![CDATA[«§<§»]]></password>",
    r#"{"Name":"/prod/db/password","Type":"SecureString","Value":"«§»"}"#,
    r#"{"db_password":{"sensitive":true,"type":"string","value":"«§»"}}"#,
    "[\"password\"]=>\n  string(12) \"«§»\"",
    // What loggers and `Debug` print.
    "\u{1b}[3mpassword\u{1b}[0m\u{1b}[2m=\u{1b}[0m«§» \u{1b}[3muser\u{1b}[0m=ann",
    "token: \u{1b}[32m'«§»'\u{1b}[39m",
    "Login { user: \"ann\", password: Some(\"«§»\") }",
    "Config {\n    api_key: Some(\n        ApiKey(\n            \"«§»\",\n",
    "Object {\"secret\": String(\"«§»\")}",
    "Credentials(user=ann, password=«§»)",
    "{User:ann Password:«§»}",
    "map[X-Api-Key:[«§»]]",
    "{:password=>\"«§»\"}",
    "[api_key] => «§»",
    "Map(token -> «§»)",
    "[('password', '«§»')]",
    "[(b'x-api-key', b'«§»')]",
    "login failed, password: «§», user: ann",
    "Your temporary password is «§».",
    "**API key:** `«§»`",
    "const API_KEY: &str = \"«§»\";",
];

/// These must stay byte for byte.
pub const HARMLESS: &[&str] = &[
    "password = read_password()",
    "    password = args.password\n    token = tokens[0]\n",
    "    self.password = password\n",
    "connect(user=user, password=password, token=tok)",
    "let token = lexer.next_token()?;",
    "pub struct Login { password: String, token: Option<Token> }",
    "interface Login {\n  password: string;\n  apiKey?: string;\n}",
    "def login(password: str, api_key: str = None):",
    "const API_KEY = process.env.API_KEY;",
    "PASSWORD=os.getenv(\"PASSWORD\")",
    "if token == \"end\" || password != other {",
    "print(\"password: \" + hint, \"x\")",
    "getpass(\"Password: \")",
    "const ACCESS_TOKEN: &str = \"access_token\";",
    "pub const ERROR_WRONG_PASSWORD: u32 = 1323;",
    "headers = {\"Authorization\": f\"Bearer {token}\"}",
    "DB_PASSWORD=${DB_PASSWORD}\nAPI_KEY=<your key>\nNPM_TOKEN=\nMODE=dev",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "postgres://user:password@localhost/db and https://shop.invalid:8443/a@b",
    "git@github.com:ann/shop.git ssh://git@host.invalid/shop",
    "PWD=/home/ann/shop\nPASSWORD_FILE=/run/secrets/db",
    "--- PASS: TestLogin2 (0.00s)",
    "failed to get secret: secrets \"db\" not found",
    "/etc/passwd:1:root:x:0:0 and arn:aws:secretsmanager:eu-west-1:1:secret:prod/db-AbC123",
    "PASSWORD=$1\nexistingSecret: postgres-auth\nPublicKeyToken=b77a5c561934e089",
    "    password: the password of the user\n",
    "invalid token: expired. The password is required. Pass the token to the server.",
    "  --password PASSWORD   the password\n  --token string   the token",
    "mkdir -p build && docker run -u 1000:1000 -p 80:80 shop",
    r#"{"max_tokens":4096,"input_tokens":12,"token_type":"Bearer","tokenizer":"cl100k_base"}"#,
    r#"{"nextPageToken":"CgVhYmMxMhIDeHl6Q2dW","progressToken":"7f3a","NextToken":"AAEAAZ9x8Kq2Lm"}"#,
    r#"{"cursor":"eyJpZCI6MTIzNDUsInNvcnQiOiJjcmVhdGVkX2F0In0"}"#,
    r#"{"required":["password","email"],"password":{"type":"string"}}"#,
    r#"{"dependencies":{"cookie":"^0.7.1","jsonwebtoken":"9.0.2"}}"#,
    r#"{"key":"PROJ-1234","public_key":"MFkwEwYHKoZIzj0CAQYIKoZI","idempotency_key":"8f14e45fceea167a"}"#,
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 id 123e4567-e89b-12d3-a456-426614174000",
    "integrity sha512-3a9fK2xLq8Zr7Tt0uVwYb1C4dE5gH6iJ+mN/oP8qRsT9uV0wX1yZ2==",
    "-----BEGIN CERTIFICATE-----\nMIIBszCCAVmgAwIBAgIUQ2x9Zk3m\n-----END CERTIFICATE-----",
    "class=\"sk-fading-circle-with-a-long-name\" npm_config_user_agent_and_other_settings",
];

/// A text with a secret.
pub struct Sample {
    pub text: String,
    pub masked: String,
    /// The parts of the secret that no other text has.
    pub traces: Vec<String>,
}

pub fn samples(random: &mut Rng) -> Vec<Sample> {
    SECRETS
        .iter()
        .map(|template| fill(template, random))
        .collect()
}

fn fill(template: &str, random: &mut Rng) -> Sample {
    let mut sample = Sample {
        text: String::new(),
        masked: String::new(),
        traces: Vec::new(),
    };
    for (number, part) in template.split(['«', '»']).enumerate() {
        let is_secret = number % 2 == 1;
        if !is_secret {
            sample.text += part;
            sample.masked += part;
            continue;
        }

        sample.masked += MASK;
        if !part.contains(['§', '¶', '†']) {
            sample.traces.push(part.to_owned());
        }
        for character in part.chars() {
            let made_up = match character {
                '§' => made_up(random, 12),
                '¶' => made_up(random, 40),
                '†' => made_up(random, 16).to_uppercase(),
                _ => {
                    sample.text.push(character);
                    continue;
                }
            };
            sample.text += &made_up;
            sample.traces.push(made_up);
        }
    }
    sample
}

/// Letters and digits, with two digits at the least.
fn made_up(random: &mut Rng, length: usize) -> String {
    let mut characters: Vec<char> = (0..length).map(|_| random.alphanumeric()).collect();
    characters[0] = random.alphabetic();
    characters[3] = random.digit(10);
    characters[4] = random.alphabetic();
    characters[7] = random.digit(10);
    characters.into_iter().collect()
}

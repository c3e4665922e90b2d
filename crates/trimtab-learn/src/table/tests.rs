use super::*;

fn values(bytes: &[u8]) -> Result<Vec<(String, f64, f64)>, TableError> {
    let table = Table::parse("t.csv", bytes)?;
    let (name, time, energy) = (table.require("name")?, table.require("time_s")?, table.require("energy")?);
    table.rows().map(|row| Ok((row.text(name)?.to_owned(), row.number(time)?, row.number(energy)?))).collect()
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "name,time_s,energy\né,1.5,1234.5\nb,1.125,-2\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean,
        "\u{feff}name,time_s,energy\r\né,1.5,1234.5\r\nb,1.125,-2",
        "name,time_s,energy\ré,1.5,1234.5\rb,1.125,-2\r",
        "sep=;\nName;Time S;ENERGY\né;1,5;1.234,5\nb;1,125;−2\n",
        "name\ttime_s\tenergy\né\t1,5\t1 234,5\nb\t1,125\t-2\n",
        "Sweep of May, node 3\n\nname,time_s,energy\n\né,1.5,\"1,234.5\"\n,,\nb,1.125,-2\n\n",
        "Sweep, node 3\nMay, again\nBy hand, twice\nname;time_s;energy\né;1,5;1234,5\nb;1,125;-2\n",
        "Sweep;;\nYear;2024;\n;;\nname;time_s;energy\né;1,5;1234,5\nb;1,125;-2\n",
        " name , time_s , energy ,\n \"é\" , 1.5 , 1.2345E+03 ,\n b , 1.125 , -2 ,\n",
        ",name,time_s,energy\n0,é,1.5,1234.5\n,name,time_s,energy\n1,b,1.125,-2\n",
    ];
    let latin: &[u8] = b"name,time_s,energy\n\xe9,1.5,1234.5\nb,1.125,-2\n";
    for bytes in texts.iter().map(|text| text.as_bytes()).chain([&utf16[..], latin]) {
        let expected = vec![("é".to_owned(), 1.5, 1234.5), ("b".to_owned(), 1.125, -2.0)];
        assert_eq!(
            values(bytes).map_err(|error| error.to_string()),
            Ok(expected),
            "{}",
            bytes.escape_ascii()
        );
    }
}

#[test]
fn faults_are_named_by_line_and_column() {
    for (rows, cause) in [
        ("a,1,2\r\n\r\nb,,3", "line 4, column \"time_s\": the cell is empty"),
        ("a,1,2\nb,1", "line 3, column \"energy\": the cell is empty"),
        ("\"a\nb\",1,2\nc,1,NaN", "line 4, column \"energy\": the value is missing (NaN)"),
        ("a,inf,2", "line 2, column \"time_s\": \"inf\" is not a finite number"),
        ("a,1,2\nTotal,1,2", "line 3, column \"name\": \"Total\" marks a row of totals"),
        ("a,\"1,234\",2", "line 2, column \"time_s\": \"1,234\" could hold"),
        ("a,1,2\nb,1,5,2\nc,1,2", "line 3: the row has more cells"),
        ("a,1,2\n\"b,1,2\nc,1,2\n", "line 3: a quote is opened"),
        ("", "no rows"),
    ] {
        let error = values(format!("name,time_s,energy\n{rows}").as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn text_never_becomes_a_formula_and_reads_back() {
    for text in ["=1+1", "+a", "-a", "@a", "'=a", "plain", "'quoted"] {
        assert!(!safe_text(text).starts_with(FORMULA_STARTS));
        assert_eq!(
            values(format!("name,time_s,energy\n{},1,2", safe_text(text)).as_bytes()).unwrap()[0].0,
            text
        );
    }
}

#[test]
fn no_bytes_cause_a_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces =
        ["a", "b", "1", "234", ",", ";", "\t", ".", "\n", "\r", "\"", " ", "é", "-", "'", "\u{feff}"];
    for _ in 0..5000 {
        let text: String = (0..rng.usize(..40)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let Ok(table) = Table::parse("t.csv", text.as_bytes()) else { continue };
        for (row, column) in table.rows().flat_map(|row| table.columns().map(move |column| (row, column))) {
            assert!(row.number(column).map_or(true, f64::is_finite));
        }
    }
}

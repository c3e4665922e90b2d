//! Labelled rows, and how a table becomes them.

use std::collections::{BTreeMap, HashSet};

use crate::TrainError;
use crate::table::{Column, Table};

pub const MAX_FEATURES: usize = 512;
pub const MAX_CLASSES: usize = 256;
/// Squares of anything larger could overflow.
const MAX_MAGNITUDE: f64 = 1e100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dataset {
    pub features: Vec<String>,
    pub classes: Vec<String>,
    /// One value per feature in each.
    pub rows: Vec<Vec<f64>>,
    /// For each row, its position in `classes`.
    pub labels: Vec<usize>,
    /// For each row, a name shared by the rows that must be held out together.
    pub groups: Option<Vec<String>>,
}

/// What the columns of a table are for. Every other named column is a feature.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    pub label: String,
    pub group: Option<String>,
    pub ignore: Vec<String>,
}

impl Roles {
    /// Ignores the would-be features that hold no number in any table, such as remarks, and names them.
    pub fn ignore_text_columns(&mut self, tables: &[Table]) -> Result<Vec<String>, TrainError> {
        let has_numbers = |name: &str| {
            tables.iter().any(|table| table.column(name).is_some_and(|column| table.has_numbers(column)))
        };
        let already = self.ignore.len();
        for table in tables {
            let names = self.features(table)?.into_iter().map(|column| table.header(column));
            self.ignore.extend(names.filter(|name| !has_numbers(name)).map(str::to_owned));
        }
        Ok(self.ignore[already..].to_vec())
    }

    fn features(&self, table: &Table) -> Result<Vec<Column>, TrainError> {
        let mut taken = vec![table.require(&self.label)?];
        taken.extend(self.group.as_deref().map(|name| table.require(name)).transpose()?);
        taken.extend(self.ignore.iter().filter_map(|name| table.column(name)));
        Ok(table.columns().filter(|column| !taken.contains(column)).collect())
    }
}

impl Dataset {
    /// Joins tables that have the same columns, in any order. Classes are sorted by name, and labels
    /// or groups that differ only in letter case are one.
    pub fn from_tables(tables: &[Table], roles: &Roles) -> Result<Self, TrainError> {
        let first = tables.first().ok_or_else(|| TrainError::Data("there is no table".to_owned()))?;
        for name in &roles.ignore {
            if tables.iter().all(|table| table.column(name).is_none()) {
                first.require(name)?;
            }
        }
        let features =
            roles.features(first)?.into_iter().map(|column| first.header(column).to_owned()).collect();
        let mut data =
            Dataset { features, groups: roles.group.as_ref().map(|_| Vec::new()), ..Dataset::default() };
        let mut labels = Vec::new();
        for table in tables {
            let columns =
                data.features.iter().map(|name| table.require(name)).collect::<Result<Vec<_>, _>>()?;
            for column in roles.features(table)? {
                first.require(table.header(column))?;
            }
            let label = table.require(&roles.label)?;
            let group = roles.group.as_deref().and_then(|name| table.column(name));
            for row in table.rows() {
                let value = |&column: &Column| match row.number(column)? {
                    value if value.abs() > MAX_MAGNITUDE => {
                        Err(row.error(column, "the number is beyond 1e100"))
                    }
                    value => Ok(value),
                };
                data.rows.push(columns.iter().map(value).collect::<Result<_, _>>()?);
                labels.push(row.text(label)?);
                if let (Some(groups), Some(column)) = (&mut data.groups, group) {
                    groups.push(row.text(column)?.to_lowercase());
                }
            }
        }
        (data.classes, data.labels) = number_classes(&labels);
        data.check()?;
        Ok(data)
    }

    /// The given rows alone, with the same features and classes. Panics on a row that does not exist.
    pub fn subset(&self, rows: &[usize]) -> Dataset {
        Dataset {
            features: self.features.clone(),
            classes: self.classes.clone(),
            rows: rows.iter().map(|&row| self.rows[row].clone()).collect(),
            labels: rows.iter().map(|&row| self.labels[row]).collect(),
            groups: self.groups.as_ref().map(|groups| rows.iter().map(|&row| groups[row].clone()).collect()),
        }
    }

    /// Refuses what cannot be learned from. Every kind of training starts with this.
    pub fn check(&self) -> Result<(), TrainError> {
        let refuse = |cause: String| Err(TrainError::Data(cause));
        let (rows, features, classes) = (self.rows.len(), self.features.len(), self.classes.len());
        if rows == 0 {
            return refuse("there are no rows to learn from".to_owned());
        }
        if !(1..=MAX_FEATURES).contains(&features) {
            return refuse(format!("there are {features} features; training takes 1 to {MAX_FEATURES}"));
        }
        if !(1..=MAX_CLASSES).contains(&classes) {
            return refuse(format!(
                "the label has {classes} different values; training takes up to {MAX_CLASSES} classes"
            ));
        }
        if self.features.iter().collect::<HashSet<_>>().len() < features {
            return refuse("two features have the same name".to_owned());
        }
        if self.labels.len() != rows || self.groups.as_ref().is_some_and(|groups| groups.len() != rows) {
            return refuse("every row needs one label, and one group if any has".to_owned());
        }
        for (number, (row, &label)) in (1..).zip(self.rows.iter().zip(&self.labels)) {
            if row.len() != features || label >= classes {
                return refuse(format!("row {number} has the wrong number of values or an unknown class"));
            }
            if let Some(at) = row.iter().position(|value| value.is_nan() || value.abs() > MAX_MAGNITUDE) {
                return refuse(format!("row {number}: {} is {:e}", self.features[at], row[at]));
            }
        }
        Ok(())
    }
}

/// The sorted class names, each as first spelled, and every label's position among them.
fn number_classes(labels: &[&str]) -> (Vec<String>, Vec<usize>) {
    let mut spellings = BTreeMap::new();
    for label in labels {
        spellings.entry(label.to_lowercase()).or_insert(*label);
    }
    let keys: Vec<&String> = spellings.keys().collect();
    let position = |label: &&str| keys.binary_search(&&label.to_lowercase()).unwrap_or_default();
    (spellings.values().map(|name| name.to_string()).collect(), labels.iter().map(position).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn join(texts: &[&str]) -> Result<Dataset, TrainError> {
        let tables: Vec<Table> =
            texts.iter().map(|text| Table::parse("t.csv", text.as_bytes()).unwrap()).collect();
        Dataset::from_tables(&tables, &Roles { label: "kind".to_owned(), ..Roles::default() })
    }

    #[test]
    fn tables_join_by_column_name() {
        let data = join(&["a,b,kind\n1,2,seq\n", "Kind;B;A\nSEQ;4;3,5\nrandom;6;5\n"]).unwrap();
        assert_eq!(data.rows, [[1.0, 2.0], [3.5, 4.0], [5.0, 6.0]]);
        assert_eq!(data.classes, ["random", "seq"]);
        assert_eq!(data.labels, [1, 1, 0]);
    }

    #[test]
    fn a_column_that_only_one_table_has_is_named() {
        for texts in [["a,kind\n1,x\n", "a,b,kind\n1,2,y\n"], ["a,b,kind\n1,2,y\n", "a,kind\n1,x\n"]] {
            assert!(join(&texts).unwrap_err().to_string().contains("no column \"b\""));
        }
    }
}

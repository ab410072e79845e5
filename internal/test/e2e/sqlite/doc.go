// Package sqlite tests core/sqlitestore on real drivers, which users must not inherit.
package sqlite

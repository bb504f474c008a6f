// Package examples holds the programs of docs/recipes.md, one in each directory.
// They are a module of their own, so that evenkeel does not depend on their libraries.
package examples

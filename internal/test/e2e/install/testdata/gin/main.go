// This program stands for a user's on gin. Only its imports matter.
package main

import (
	_ "github.com/gin-gonic/gin"

	_ "github.com/weir-go/weir/gin"
)

func main() {}

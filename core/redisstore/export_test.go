package redisstore

// Source lets tests run the script on a clock of their own.
var Source = source

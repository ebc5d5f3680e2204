"""The ways in and out: conversion, export, DLPack and text."""
